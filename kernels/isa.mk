$(BUILD)/kernels/isa/%.o: ISA_FLAGS += -falign-loops=64

# Checking each scope and each pointer of the unrolled tiles would take minutes to compile. Every
# access is still checked against its buffer.
ifneq ($(findstring address,$(SANITIZE)),)
$(BUILD)/kernels/isa/%.o: ISA_FLAGS += -g1 -fno-sanitize-address-use-after-scope \
	-fno-sanitize=null,alignment,object-size,pointer-overflow
endif

# Only these objects may hold instructions that some CPUs of their kind lack. The flags match the
# checks in kernels/dispatch.c.
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
$(BUILD)/kernels/isa/avx2.o $(BUILD)/kernels/isa/avx2_images.o: ISA_FLAGS += -mavx2 -mfma
$(BUILD)/kernels/isa/avx512.o $(BUILD)/kernels/isa/avx512_images.o: \
	ISA_FLAGS += -mavx512f -mavx512dq -mavx512vl -mfma

# The same source once more, on intrinsics written in plain C. Too slow to compile with sanitizers.
ifeq ($(SANITIZE),)
$(BUILD)/tests/kernels/test_vectors.o: SHEAF_CPPFLAGS += -DHAS_EMULATED_AVX512
EMULATED := $(BUILD)/tests/kernels/emulated_avx512.o $(BUILD)/tests/kernels/emulated_avx512_images.o
$(EMULATED): $(BUILD)/tests/kernels/emulated_%.o: kernels/isa/%.c Makefile
	@mkdir -p $(@D)
	$(CC) -Itests/kernels/emulation -Dsheaf_avx512=sheaf_emulated_avx512 \
		-Dsheaf_avx512_images=sheaf_emulated_avx512_images $(SHEAF_CPPFLAGS) \
		$(SHEAF_CFLAGS) $(CFLAGS) -O1 -g0 -Wno-psabi -MMD -MP -c -o $@ $<
endif
endif

COMPARISON := $(call objects,$(wildcard tests/kernels/compare/*.c))
$(filter $(BUILD)/tests/kernels/%,$(TESTS)): $(COMPARISON)
$(BUILD)/tests/kernels/test_vectors: $(EMULATED)
-include $(EMULATED:.o=.d)

# For scripts/test-neon: the comparison with no library but libm.
$(BUILD)/compare-kernels: $(COMPARISON) $(call objects,tests/kernels/neon/main.c values/dtype.c \
		$(filter-out kernels/kernels.c kernels/blas.c,$(call sources,base kernels)))
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lm
