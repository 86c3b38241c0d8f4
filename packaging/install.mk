# make install, uninstall and deb. Only the system's own prefixes have anything written outside them.

PREFIX ?= /usr/local

space := $() $()
quoted = '$(subst ','\'',$(1))'
# Not every shell expands the ~ in PREFIX=~/x, and the unit needs whole paths.
whole_path = $(if $(1),$(shell packaging/whole-path $(call quoted,$(1))))
prefix := $(call whole_path,$(PREFIX))
destdir := $(call whole_path,$(DESTDIR))
prefix_is = $(filter $(1),$(subst $(space),_,$(prefix)))

UNIT := lib/systemd/system/profbpf.service
SYSTEM_SETTINGS := /etc/profbpf/profbpf.conf
OWN_SETTINGS := $(if $(call prefix_is,/usr),,$(prefix))$(SYSTEM_SETTINGS)
VERSION := $(shell sed -n 's/^.define PROFBPF_VERSION "\(.*\)"/\1/p' user/base/common.h)
MANUALS := profbpf $(addprefix profbpf-,report diff top dump doctor daemon ctl)

# Each is a path under the prefix and, after the =, its source.
EXECUTABLES := bin/profbpf=$(BUILD)/profbpf
PLAIN_FILES := lib/profbpf/libprofbpf-alloc.so=$(BUILD)/lib/libprofbpf-alloc.so \
	include/profbpf.h=include/profbpf.h \
	$(foreach path,include/profbpf/reader.h lib/pkgconfig/profbpf-reader.pc \
		lib/$(READER_SONAME) lib/$(READER).a,$(path)=$(BUILD)/$(path)) \
	$(foreach name,$(MANUALS),share/man/man1/$(name).1=$(BUILD)/man/$(name).1) \
	share/bash-completion/completions/profbpf=packaging/completion.bash \
	share/zsh/$(if $(call prefix_is,/usr),vendor-completions,site-functions)/_profbpf=packaging/completion.zsh \
	share/doc/profbpf/copyright=LICENSE \
	$(foreach path,README.md CHANGELOG.md $(wildcard docs/*.md docs/*/*),share/doc/profbpf/$(path)=$(path))
MADE_IN_PLACE := lib/$(READER).so $(UNIT)
OWN_DIRECTORIES := lib/profbpf include/profbpf share/doc/profbpf

staged = $(call quoted,$(destdir)$(1))
installed_as = $(call staged,$(prefix)/$(firstword $(subst =, ,$(1))))
copy_with_mode = $(foreach entry,$(2), \
	install -D -m $(1) $(lastword $(subst =, ,$(entry))) $(call installed_as,$(entry)) &&) true

# Earlier releases kept the settings in /etc under any prefix. Those that are there stay in use.
has_earlier_settings = $(shell [ ! -e $(call staged,$(OWN_SETTINGS)) ] && \
	[ -e $(call staged,$(SYSTEM_SETTINGS)) ] && { [ -n "$(call prefix_is,/usr/local)" ] || \
	grep -qsF -e '--config $(SYSTEM_SETTINGS)' $(call installed_as,$(UNIT)); } && echo yes)
settings = $(if $(has_earlier_settings),$(SYSTEM_SETTINGS),$(OWN_SETTINGS))

for_systemd = $(subst $(space),\s,$(subst %,%%,$(1)))
for_sed = $(subst |,\|,$(subst &,\&,$(subst \,\\,$(1))))
fill_in = -e $(call quoted,s|@$(1)@|$(call for_sed,$(call for_systemd,$(2)))|)

# The loader finds the reader library there only through its cache.
update_loader_cache = $(if $(destdir),,$(if $(call prefix_is,/usr /usr/local), \
	[ "$$(id -u)" != 0 ] || ldconfig))

.PHONY: manuals install uninstall deb

manuals: $(MANUALS:%=$(BUILD)/man/%.1)
	@:

$(BUILD)/man/%.1: $(BUILD)/profbpf packaging/manual.awk
	$(call step,MAN) $< $(patsubst profbpf-%,%,$(filter profbpf-%,$*)) --help | \
		awk -v name=$* -v version=$(VERSION) -v others="$(MANUALS)" -f packaging/manual.awk >$@

install:
	@$(AS_OWNER) $(MAKE) program manuals
	@$(call copy_with_mode,755,$(EXECUTABLES))
	@$(call copy_with_mode,644,$(PLAIN_FILES))
	@ln -sf $(READER_SONAME) $(call installed_as,lib/$(READER).so)
	@sed $(call fill_in,BINDIR,$(prefix)/bin) $(call fill_in,SETTINGS,$(settings)) \
		packaging/profbpf.service.in | install -D -m 644 /dev/stdin $(call installed_as,$(UNIT))
	@[ -e $(call staged,$(settings)) ] || \
		install -D -m 644 packaging/profbpf.conf $(call staged,$(settings))
	@$(update_loader_cache)
	@echo Installed under $(call staged,$(prefix)/), with the settings in $(call staged,$(settings))

# Recordings stay, and so do settings that have been changed.
uninstall:
	@rm -f $(foreach entry,$(EXECUTABLES) $(PLAIN_FILES) $(MADE_IN_PLACE),$(call installed_as,$(entry)))
	@! cmp -s packaging/profbpf.conf $(call staged,$(OWN_SETTINGS)) || rm $(call staged,$(OWN_SETTINGS))
	@find $(foreach path,$(OWN_DIRECTORIES),$(call installed_as,$(path))) \
		"$$(dirname $(call staged,$(OWN_SETTINGS)))" -type d -empty -delete 2>/dev/null || true
	@$(update_loader_cache)

deb:
	@$(INSTALL_MISSING) deb
	@$(AS_OWNER) rm -rf $(BUILD)/deb
	@$(AS_OWNER) $(MAKE) install PREFIX=/usr DESTDIR=$(abspath $(BUILD))/deb/debian/profbpf
	@$(AS_OWNER) packaging/pack-deb $(BUILD)/deb $(VERSION) $(BUILD)
