# make fuzz FUZZ='sql resp' FUZZ_SECONDS=30. ARGS goes to libFuzzer: ARGS=-runs=0 only replays.
FUZZ_ALL     := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ         ?= $(FUZZ_ALL)
FUZZ_SECONDS ?= 300
FUZZ_BUILD   := $(BUILD)/fuzz

FUZZERS      := $(FUZZ_ALL:%=$(BUILD)/tests/fuzz/fuzz_%)
FUZZ_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/fuzz/fuzz_%,$(wildcard tests/fuzz/*.c)))
# The functions that tests/fuzz/stubs.c replaces.
FUZZ_WRAPPED := fetch_coordinator_submit worker_pool_assign connector_start connector_cancel \
                credential_refresh_start credential_refresh_cancel getaddrinfo fopen fopen64

.PHONY: fuzz

$(FUZZERS): %: %.o $(FUZZ_SUPPORT) $(BUILD)/libseawall.a
	$(CC) $(CFLAGS) $(RUNTIME) -fsanitize=fuzzer $(LDFLAGS) $(FUZZ_WRAPPED:%=-Wl,--wrap=%) \
		-o $@ $^ $(LIBRARIES)

fuzz:
	@tests/install-packages fuzz
	@$(MAKE) $(COMPILE) --silent BUILD=$(FUZZ_BUILD) CC=clang-22 SANITIZE=address,undefined \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(FUZZ:%=$(FUZZ_BUILD)/tests/fuzz/fuzz_%)
	@failed=; for name in $(FUZZ); do \
		run_directory=$(FUZZ_BUILD)/runs/$$name; mkdir -p $$run_directory/corpus; \
		if UBSAN_OPTIONS=print_stacktrace=1 $(FUZZ_BUILD)/tests/fuzz/fuzz_$$name \
			-max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=20 -artifact_prefix=$$run_directory/ \
			$(ARGS) $$run_directory/corpus tests/fuzz/seeds/$$name >$$run_directory/log 2>&1; \
		then echo "$$name: $$(tail -n 1 $$run_directory/log)"; \
		else grep -v '^#[0-9]' $$run_directory/log | tail -n 60; failed="$$failed $$name"; fi; \
	done; test -z "$$failed" || { echo "Findings in:$$failed"; false; }
