# Targets for trying, testing and packaging the extension; docs/development.md describes them.

DEV_TARGETS = demo bench test test-sanitize test-versions test-tooling test-long chaos \
	build regress pytest lint format deb dist setup-build setup-test
.PHONY: $(DEV_TARGETS)

# Shared by all checkouts. Root's is outside its home, which the test servers' user cannot read.
export EVENT_INGEST_CACHE ?= $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/event_ingest
export PG_CONFIG
export PYTHONPATH := $(CURDIR)/test

VENV := $(EVENT_INGEST_CACHE)/venv-$(firstword $(shell cksum test/requirements.txt))
# Tests mostly wait, so more of them run at once than there are cores.
PYTEST = $(VENV)/bin/pytest --numprocesses=4
C_FILES = $(shell find src test tools -name '*.[ch]')
# Releases differ in their verdicts. Debian 12 and 13 and Ubuntu 24.04 all have this one.
export LLVM_VERSION = 19

setup-build:
	@tools/setup.sh build

setup-test:
	@tools/setup.sh test
	@tools/venv.sh $(VENV)

demo: setup-build
	@python3 tools/demo/demo.py

bench: setup-test
	@$(VENV)/bin/python -m bench $(ARGS)

test: lint
	python3 -m harness.regress
	$(PYTEST)

test-sanitize: setup-test
	SANITIZE=1 python3 -m harness.regress
	SANITIZE=1 $(PYTEST) -m 'not (conda or tooling or long or no_sanitizer)'

test-versions: setup-test
	set -e; for major in 16 17 18; do \
		PG_MAJOR=$$major python3 -m harness.regress; \
		PG_MAJOR=$$major $(PYTEST) test/test_exactly_once.py test/test_bulk_insert.py; \
	done
	$(PYTEST) -m conda

test-tooling: setup-test
	$(PYTEST) -m tooling

test-long: setup-test
	$(PYTEST) -m long

chaos: setup-test
	$(VENV)/bin/pytest -m long test/test_chaos.py $(ARGS)

build: setup-build
	python3 -m harness.installation

regress: setup-build
	python3 -m harness.regress $(ARGS)

pytest: setup-test
	$(VENV)/bin/pytest $(ARGS)

lint: setup-test
	@clang-format-$(LLVM_VERSION) --dry-run --Werror $(C_FILES)
	python3 tools/check_layers.py
	$(VENV)/bin/ruff format --check --quiet
	$(VENV)/bin/ruff check --quiet
	$(VENV)/bin/mypy
	shellcheck .ci/run tools/*.sh
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P "$$(nproc)" -I {} \
		clang-tidy-$(LLVM_VERSION) --quiet {} -- -fno-caret-diagnostics -Wall -D_GNU_SOURCE -Isrc \
		-isystem "$$($(PG_CONFIG) --includedir-server)"

format: setup-test
	@clang-format-$(LLVM_VERSION) -i $(C_FILES)
	$(VENV)/bin/ruff check --quiet --fix-only
	$(VENV)/bin/ruff format --quiet

deb: setup-build
	@tools/deb.sh $(EXTVERSION)

dist:
	@mkdir -p build
	sed 's/@VERSION@/$(EXTVERSION)/' tools/META.json.in > build/META.json
	git archive --prefix=$(EXTENSION)-$(EXTVERSION)/ --add-file=build/META.json \
		--output=build/$(EXTENSION)-$(EXTVERSION).zip HEAD
