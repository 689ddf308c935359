# build/sheaf-mpi: the command line, launched as MPI's ranks. It is built where Open MPI is present.
# Another MPI's mpicc has no --showme, and Debian ships Open MPI's without the headers.
MPI_FOLDERS := $(shell mpicc --showme:incdirs 2>/dev/null)

ifeq ($(wildcard $(MPI_FOLDERS:=/mpi.h)),)
.PHONY: $(BUILD)/sheaf-mpi
$(BUILD)/sheaf-mpi:
	$(error sheaf-mpi needs Open MPI and its headers, which `make setup` installs)
else
RANKS := $(call objects,$(wildcard transports/mpi/*.c cli/mpi/*.c))

$(RANKS): SHEAF_CPPFLAGS += $(addprefix -isystem ,$(MPI_FOLDERS))

$(BUILD)/sheaf-mpi: $(filter-out %/launch.o,$(CLI)) $(RANKS) $(ARCHIVES)
	$(link_host) $(shell mpicc --showme:link)

all test: $(BUILD)/sheaf-mpi

-include $(RANKS:.o=.d)
endif
