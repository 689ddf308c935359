# Each bench/NAME.c is a program of its own: `make build/bench/NAME`.
BENCHMARKS := $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))

$(BENCHMARKS): %: %.o $(ARCHIVES)
	$(link)

-include $(BENCHMARKS:=.d)
