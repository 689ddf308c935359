# Each bench/NAME.c is a program of its own: `make build/bench/NAME`.
BENCHMARKS := $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))

$(BENCHMARKS): %: %.o $(ARCHIVES)
	$(link)

$(BUILD)/bench/kernels: CORE_LIBS += -lopenblas

-include $(BENCHMARKS:=.d)

# The benchmarks of whole programs. They run in the repository's root.
WORKLOAD := $(BUILD)/bench/support/workload.o
$(addprefix $(BUILD)/bench/,fedavg imported scale host_loop predict): $(WORKLOAD)
-include $(WORKLOAD:.o=.d)

# The comparison with JAX and PyTorch. PARTS chooses among those that compare.py lists.
.PHONY: bench
bench: $(BUILD)/sheaf $(BUILD)/bench/peak
	bench/peers/python bench/peers/compare.py $(BUILD) $(PARTS)
	bench/peers/python bench/chart.py $(BUILD)/bench/results.json $(BUILD)/bench/speed.svg
