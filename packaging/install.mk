# The program with what it needs at run time. The unit reads its settings from /etc, whatever PREFIX is.

PREFIX ?= /usr/local
SETTINGS := $(DESTDIR)/etc/profbpf/profbpf.conf

.PHONY: install

install: install-library
	@$(AS_OWNER) $(MAKE) program
	install -D -m 755 -t $(DESTDIR)$(PREFIX)/bin $(BUILD)/profbpf
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/profbpf $(BUILD)/lib/libprofbpf-alloc.so
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include include/profbpf.h
	sed 's|@BINDIR@|$(PREFIX)/bin|' packaging/profbpf.service.in | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/lib/systemd/system/profbpf.service
	[ -e $(SETTINGS) ] || install -D -m 644 packaging/profbpf.conf $(SETTINGS)
