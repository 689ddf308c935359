# Only these objects may hold instructions that some CPUs of their kind lack. The flags match the
# checks in kernels/lookup.c.
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
$(BUILD)/kernels/isa/avx2.o: ISA_FLAGS := -mavx2 -mfma
$(BUILD)/kernels/isa/avx512.o: ISA_FLAGS := -mavx512f -mavx512dq -mavx512vl -mfma
endif
