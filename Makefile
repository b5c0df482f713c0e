# BUILD names the output directory and SANITIZE the -fsanitize list, so variants build side by side.
BUILD    ?= build
SANITIZE ?=
CFLAGS   ?= -O2 -g

TOOLCHAIN   := $(shell tests/toolchain directory)
export PATH := $(TOOLCHAIN)/bin:$(PATH)
# Evaluated once, by the first compilation, so that targets such as clean need no compiler.
COMPILER_ERROR = $(shell tests/toolchain check $(CC) 2>&1)
CHECK_COMPILER = $(eval CHECK_COMPILER :=)$(if $(COMPILER_ERROR),$(error $(COMPILER_ERROR)))
IS_CLANG      := $(findstring clang,$(CC))

PACKAGES := libevent_core libevent_extra hiredis libpq libcjson inih openssl libpcre2-8 libsystemd \
            libidn
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wstrict-prototypes \
            -Wmissing-prototypes -Wpointer-arith -Wconversion -Wno-sign-conversion $(WERROR) \
            -Walloca -Wdouble-promotion -Wimplicit-fallthrough -Wmissing-variable-declarations \
            -Wredundant-decls
LANGUAGE_FLAGS = -std=c23 -D_GNU_SOURCE -Iinclude -I$(BUILD)/generated \
            $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
RUNTIME  := -pthread $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
ifndef IS_CLANG
WARNINGS += -Wbidi-chars=any -Wduplicated-branches -Wduplicated-cond -Wjump-misses-init \
            -Wflex-array-member-not-at-end -Wkeyword-macro -Wlogical-op -Wshift-overflow=2 \
            -Wtrampolines -Wuse-after-free=3
# The compiler may be newer than the system's copies of its runtime libraries.
RUNTIME  += -static-libgcc $(if $(SANITIZE),-static-libasan -static-libubsan -static-libtsan)
endif
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -lpg_query -lbloom -lm

# $(call find_files,DIRECTORIES,PATTERNS) searches to any depth.
find_files = $(sort $(filter $2,$(shell find $1 -name node_modules -prune -o -type f -print)))

SOURCES := $(filter-out src/main.c,$(call find_files,src,%.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
EMBEDDED_FILES := $(call find_files,src,%.sql %.html %.css %.js)
STRING_LITERALS := $(patsubst src/%,$(BUILD)/generated/%.inc,$(EMBEDDED_FILES))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(shell find tests/unit -name 'test_*.c' | sort))

NULL_SERVER := $(BUILD)/tests/bench/null_server

# Debian's interpreter, since the drivers under test are Debian's packages.
PYTHON  ?= /usr/bin/python3
COMPILE  = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
RUN_PYTHON = SEAWALL=$(abspath $(BUILD)/seawall) $(PYTHON)
C_FILES := $(call find_files,src tests,%.c)
HEADERS := $(call find_files,include src tests,%.h)
TIDY_TARGETS := $(C_FILES:%=tidy/%)
# max-nodes is a fifth of the static analyzer's default, which would use most of CI's time limit.
ANALYZER_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=45000
BLACK   := black --quiet --line-length 100

.PHONY: all units clean demo test bench history drill soak figures lint format $(TIDY_TARGETS)
.SECONDARY:

all: $(BUILD)/seawall

units: $(UNIT_TESTS)

$(BUILD)/seawall: $(BUILD)/src/main.o $(BUILD)/libseawall.a
	$(CC) $(CFLAGS) $(RUNTIME) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/libseawall.a: $(OBJECTS)
	$(RM) $@
	$(AR) rcs --thin $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/libseawall.a
	$(CC) $(CFLAGS) $(RUNTIME) $(LDFLAGS) -o $@ $^ $(LIBRARIES) -lcmocka

$(NULL_SERVER): $(NULL_SERVER).o
	$(CC) $(CFLAGS) $(RUNTIME) $(LDFLAGS) -o $@ $^ $(shell pkg-config --libs libevent_core)

$(BUILD)/%.o: %.c | $(STRING_LITERALS)
	@$(CHECK_COMPILER)mkdir -p $(@D)
	$(CC) $(LANGUAGE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(RUNTIME) -MMD -MP -c -o $@ $<

# Long queries and the status page have files of their own. Each becomes a C string literal,
# without its SQL comment lines.
$(BUILD)/generated/%.inc: src/%
	@mkdir -p $(@D)
	sed -e '/^ *-- /d' -e '/^ *--$$/d' -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $< > $@

# These targets compile in a sub-make, which starts after the packages are installed.
demo:
	@tests/install-packages demo
	@echo "Building $(BUILD)/seawall"
	@$(MAKE) $(COMPILE) --silent all
	@$(RUN_PYTHON) tests/demo.py

# ARGS goes to pytest: make test ARGS='-k bloom'. POSTGRESQL=18 selects that server version.
ifdef POSTGRESQL
test: export PG_BINDIR := $(TOOLCHAIN)/postgresql-$(POSTGRESQL)/bin
endif
test:
	@tests/install-packages test
	@$(if $(POSTGRESQL),tests/toolchain postgresql $(POSTGRESQL))
	@$(MAKE) $(COMPILE) --silent all units tests/drivers/node_modules
	@$(RUN_PYTHON) tests/run.py $(UNIT_TESTS:%=--unit=%) $(ARGS)

# ARGS goes to tests/bench: make bench ARGS=--help
bench:
	@tests/install-packages bench
	@$(MAKE) $(COMPILE) --silent all $(NULL_SERVER)
	@PYTHONPATH=tests NULL_SERVER=$(abspath $(NULL_SERVER)) $(RUN_PYTHON) -m bench $(ARGS)

# Each runs a Python module under tests, which gets ARGS: make soak ARGS=--seconds=120
history: MODULE := consistency
drill:   MODULE := resilience
soak:    MODULE := soak
figures: MODULE := bench.node_overhead
history drill soak figures:
	@tests/install-packages demo
	@$(MAKE) $(COMPILE) --silent all
	@PYTHONPATH=tests $(RUN_PYTHON) -m $(MODULE) $(ARGS)

lint:
	@tests/install-packages lint
	@clang-format-22 --dry-run --Werror $(C_FILES) $(HEADERS)
	$(BLACK) --check --diff tests
	flake8 tests
	shellcheck .ci/run tests/install-packages tests/toolchain
	@$(MAKE) $(COMPILE) --silent --keep-going BUILD=$(BUILD)/lint WERROR=-Werror \
		all units $(BUILD)/lint/tests/bench/null_server $(TIDY_TARGETS)
	$(PYTHON) tests/check_layers.py . $(BUILD)/lint/libseawall.a

$(TIDY_TARGETS): tidy/%: % | $(STRING_LITERALS)
	@report=$$(clang-tidy-22 --quiet $< -- $(LANGUAGE_FLAGS) $(ANALYZER_FLAGS) 2>&1) \
		|| { printf '%s\n' "$$report"; false; }

format:
	@clang-format-22 -i $(C_FILES) $(HEADERS)
	$(BLACK) tests

tests/drivers/node_modules: tests/drivers/package-lock.json
	@echo "Installing node-postgres into $@"
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	touch $@

clean:
	$(RM) -r build

include conf/packaging.mk $(wildcard tests/*/*.mk)
-include $(wildcard $(C_FILES:%.c=$(BUILD)/%.d))
