# Targets for trying, testing and packaging the extension; docs/development.md describes them.

# Shared by all checkouts. Root's is outside its home, which the test servers' user cannot read.
export EVENT_INGEST_CACHE ?= $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/event_ingest
export PG_CONFIG
export PYTHONPATH := $(CURDIR)/test

VENV := $(EVENT_INGEST_CACHE)/venv-$(firstword $(shell cksum test/requirements.txt))

.PHONY: venv pytest regress

venv:
	@tools/venv.sh $(VENV)

pytest: venv
	$(VENV)/bin/pytest $(ARGS)

regress:
	python3 -m harness.regress $(ARGS)
