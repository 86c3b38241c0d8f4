.PHONY: library
library:
