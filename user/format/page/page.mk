.PHONY: lint-page
lint-page:
