EXTENSION = event_ingest
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(EXTENSION).control)

MODULE_big = $(EXTENSION)
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DATA_built = $(EXTENSION)--$(EXTVERSION).sql
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale

LIBRARIES = rdkafka jansson libcurl
PG_CPPFLAGS = -Isrc $(shell pkg-config --cflags $(LIBRARIES))
PG_CFLAGS = -fno-semantic-interposition
SHLIB_LINK = -Wl,--version-script=src/exports.map $(shell pkg-config --libs $(LIBRARIES))

# Nothing here is worth inlining by JIT, and bitcode would make clang a build dependency.
override with_llvm = no

PG_CONFIG ?= pg_config
EXTRA_CLEAN = build
.DEFAULT_GOAL = all

# The targets of tools/dev.mk install what they need, so they must work without PostgreSQL.
-include tools/dev.mk
ifeq ($(filter $(DEV_TARGETS),$(MAKECMDGOALS)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(or $(PGXS),$(error cannot run $(PG_CONFIG); tools/setup.sh installs what the build needs))
endif

$(OBJS): Makefile $(wildcard src/*.h src/*/*.h)

$(DATA_built): $(sort $(wildcard src/sql/*.sql))
	cat $^ > $@
