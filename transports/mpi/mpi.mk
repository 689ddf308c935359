# build/sheaf-mpi: the command line, launched as MPI's ranks. It is built where Open MPI is present.
ifneq ($(shell command -v mpicc),)
RANKS := $(call objects,$(wildcard transports/mpi/*.c cli/mpi/*.c))

$(RANKS): SHEAF_CPPFLAGS += $(addprefix -isystem ,$(shell mpicc --showme:incdirs))

$(BUILD)/sheaf-mpi: $(filter-out %/launch.o,$(CLI)) $(RANKS) $(ARCHIVES)
	$(link) $(shell mpicc --showme:link)

all test: $(BUILD)/sheaf-mpi

-include $(RANKS:.o=.d)
endif
