# make fuzz [FUZZ_SECONDS=300] [FUZZ_TARGETS='notation csv']: see docs/limits.md.
FUZZ_CC ?= clang
FUZZ_SECONDS ?= 300
FUZZ_BUILD := $(BUILD)/fuzz
FUZZED := $(call objects,$(wildcard tests/fuzz/targets/*.c))
FUZZ_DRIVER := $(call objects,tests/fuzz/main.c $(wildcard tests/fuzz/mutate_*.c))

.PHONY: fuzz fuzzer
fuzzer:
	@$(MAKE) --no-print-directory BUILD=$(FUZZ_BUILD) CC='$(FUZZ_CC)' \
		SANITIZE=fuzzer-no-link,address,undefined CFLAGS='-O1 -g1' $(FUZZ_BUILD)/fuzzer
fuzz: fuzzer $(BUILD)/sheaf
	@tests/fuzz/run.py --seconds $(FUZZ_SECONDS) $(BUILD)/sheaf $(FUZZ_BUILD) $(FUZZ_TARGETS)

# The vector kernels parse nothing, and would take longer to instrument than all the rest.
ifneq ($(findstring fuzzer,$(SANITIZE)),)
$(BUILD)/kernels/isa/%.o: ISA_FLAGS += -fno-sanitize=all -O0
endif

# Nor should the mutators count as coverage.
$(FUZZ_DRIVER) $(BUILD)/tests/fuzz/targets/fields.o: ISA_FLAGS += -fno-sanitize=all
$(BUILD)/fuzzer: $(FUZZ_DRIVER) $(FUZZED) $(ARCHIVES)
	$(link) -fsanitize=fuzzer -Wl,--wrap=__sanitizer_cov_trace_cmp8 \
		-Wl,--wrap=__sanitizer_cov_trace_const_cmp8

$(BUILD)/tests/fuzz/test_replay: $(FUZZED)
$(BUILD)/fuzzer $(BUILD)/tests/fuzz/test_replay: private override LDFLAGS += \
	-Wl,--wrap=sheaf_file_resolve -Wl,--wrap=sheaf_connector_create
$(FUZZED): SHEAF_CPPFLAGS += -I$(GENERATED)
$(FUZZED): | $(PROTO_HEADERS)
-include $(FUZZED:.o=.d) $(FUZZ_DRIVER:.o=.d)
