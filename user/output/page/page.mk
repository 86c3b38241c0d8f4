# The HTML report's assets, which export.c has the assembler embed.

.PHONY: lint-page format-page

PAGE := user/output/page
PAGE_SCRIPTS := $(wildcard $(PAGE)/*.js)
PAGE_TOOLS := $(BUILD)/lint/node/node_modules
PRETTIER := $(PAGE_TOOLS)/.bin/prettier --print-width 100 --log-level warn
PRETTIER_FILES := $(PAGE_SCRIPTS) $(PAGE)/page.css $(PAGE)/eslint.config.cjs

$(foreach kind,release checked fuzzing,$(call objects_in,$(kind),$(PAGE)/export.c)): \
	$(PAGE_SCRIPTS) $(wildcard $(PAGE)/*.html $(PAGE)/*.css)

$(foreach kind,release checked fuzzing,$(call objects_in,$(kind),user/daemon/pages.c)): \
	$(wildcard user/daemon/*.html)

lint-page: $(PAGE_TOOLS)/.installed
	$(PRETTIER) --check $(PRETTIER_FILES)
	NODE_PATH=$(abspath $(PAGE_TOOLS)) $(PAGE_TOOLS)/.bin/eslint --max-warnings 0 \
		--config $(PAGE)/eslint.config.cjs $(PAGE_SCRIPTS)
	$(PAGE_TOOLS)/.bin/tsc --allowJs --checkJs --strict --noEmit --target es2022 \
		--typeRoots $(PAGE) $(PAGE_SCRIPTS)

format: format-page
format-page: $(PAGE_TOOLS)/.installed
	@$(PRETTIER) --write $(PRETTIER_FILES)

$(PAGE_TOOLS)/.installed:
	mkdir -p $(@D)
	npm install --prefix $(BUILD)/lint/node --no-save --no-package-lock --ignore-scripts --no-audit \
		--no-fund --loglevel error eslint@9 @eslint/js@9 typescript@5.9 prettier@3.6.2
	touch $@
