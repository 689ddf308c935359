# make          build build/sheaf and the libraries
# make setup    install the Debian packages that are missing; it may precede any other goal
# make demo     train on Fashion-MNIST
# make test     build and run the tests
# make examples build the programs in examples/embedding
# make install  install under PREFIX; docs/installing.md also has uninstall, dist and deb
# make wheel    build the Python package; see docs/python.md
# make fuzz     fuzz the parsers with clang; see docs/limits.md
# make bench    race against JAX and PyTorch; see docs/performance.md
#
# BUILD=DIR chooses the output folder, and SANITIZE=LIST builds with -fsanitize=LIST.
# ONLY and EXCEPT choose test files by patterns, such as tests/actors/%. V=1 shows whole commands.

BUILD ?= build
CFLAGS ?= -O2 -g
MAKEFLAGS += --no-builtin-rules $(if $(filter 0,$(MAKELEVEL)),--jobs=$(shell nproc))

# The other goals wait for `setup`, in a make of their own: even reading this file needs a compiler.
ifneq ($(filter setup,$(MAKECMDGOALS)),)
LATER_GOALS := $(filter-out setup,$(MAKECMDGOALS))
# The tests' packages, with a browser among them, are more than all that the demo needs.
PACKAGE_GROUPS := build demo $(if $(filter-out demo,$(or $(LATER_GOALS),test)),test) \
	$(filter fuzz bench wheel,$(LATER_GOALS))
.PHONY: $(MAKECMDGOALS)
setup:
	@scripts/setup $(PACKAGE_GROUPS)
	$(if $(LATER_GOALS),@$(MAKE) --no-print-directory $(LATER_GOALS))
$(LATER_GOALS): setup
	@:
else

CORE_FOLDERS := base actors values kernels computations compiler serialization executors
REMOTE_FOLDERS := serialization/protobuf importers transports
LEARNING_FOLDERS := datasets learning jobs

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
sources = $(wildcard $(addsuffix /*.c,$(1)) $(addsuffix /*/*.c,$(1)) $(addsuffix /*/*/*.c,$(1)))

REMOTE := $(call objects,$(filter-out transports/mpi/%,$(call sources,$(REMOTE_FOLDERS))))
CORE := $(filter-out $(REMOTE),$(call objects,$(call sources,$(CORE_FOLDERS))))
LEARNING := $(call objects,$(call sources,$(LEARNING_FOLDERS)))
CLI := $(call objects,$(filter-out cli/mpi/%,$(call sources,cli)))
SUPPORT := $(call objects,$(call sources,tests/support))
ONLY ?= %
CHOSEN := $(filter-out $(EXCEPT),$(filter $(ONLY),$(wildcard tests/*/test_*.c tests/*/test_*.py)))
TESTS := $(patsubst %.c,$(BUILD)/%,$(filter %.c,$(CHOSEN)))

# Contraction is off so that only the kernels' own multiply-adds are fused, on every compiler.
SHEAF_CPPFLAGS := -I. -Iinclude -D_GNU_SOURCE
SHEAF_CFLAGS := -std=c11 -Wall -Wextra -fPIC -fvisibility=hidden -pthread -ffp-contract=off \
	-fno-math-errno $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
CORE_LIBS := -luv -ljansson -lm
LEARNING_LIBS := -lcsv -lzip -lz
REMOTE_LIBS := -lprotobuf-c -lnghttp2 -lssl -lcrypto
ARCHIVES := $(BUILD)/libsheaf-learning.a $(BUILD)/libsheaf-remote.a $(BUILD)/libsheaf.a

# Before a command, this prints the name of its target in its place.
brief = $(if $(V),,@$(if $(findstring s,$(firstword -$(MAKEFLAGS))),,echo $@;))
compile = $(brief) $(CC) $(SHEAF_CPPFLAGS) $(CPPFLAGS) $(SHEAF_CFLAGS) $(CFLAGS) $(ISA_FLAGS) \
	-MMD -MP -c -o $@ $<
link = $(brief) $(CC) $(SHEAF_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) \
	$(filter %.a,$^) $(LEARNING_LIBS) $(REMOTE_LIBS) $(CORE_LIBS)

.PHONY: all test demo clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/sheaf

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(compile)

include serialization/protobuf/protobuf.mk

$(BUILD)/libsheaf.a: $(CORE)
$(BUILD)/libsheaf-learning.a: $(LEARNING)
$(BUILD)/libsheaf-remote.a: $(REMOTE)
$(ARCHIVES):
	@$(RM) $@
	$(brief) $(AR) rcs $@ $^

# A plug-in may call any public function, and is looked for beside the command and its libraries.
link_host = $(brief) $(CC) $(SHEAF_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) \
	-Wl,--whole-archive $(filter %.a,$^) -Wl,--no-whole-archive -rdynamic \
	-Wl,-rpath,'$$ORIGIN:$$ORIGIN/../lib' $(LEARNING_LIBS) $(REMOTE_LIBS) $(CORE_LIBS)

$(BUILD)/sheaf: $(CLI) $(ARCHIVES)
	$(link_host)

$(TESTS): $(BUILD)/%: $(BUILD)/%.o $(SUPPORT) $(ARCHIVES)
	$(link) -lcmocka -Wl,--wrap=sheaf_reallocate

test: $(BUILD)/sheaf $(TESTS)
	@SHEAF=$(BUILD)/sheaf scripts/run-tests $(TESTS) $(PACKAGE_TESTS) \
		$(filter-out tests/package/% tests/python/% %.c,$(CHOSEN))

demo: $(BUILD)/sheaf
	$< train examples/jobs/fashion-mnist.json --out $(BUILD)/demo --overwrite

clean:
	$(RM) -r $(BUILD)

include kernels/isa.mk
include plugins/plugins.mk
include packaging/package.mk
include python/python.mk
include bench/bench.mk
include examples/examples.mk
-include tests/fuzz/fuzz.mk
-include transports/mpi/mpi.mk
-include $(patsubst %.o,%.d,$(CORE) $(LEARNING) $(REMOTE) $(CLI) $(SUPPORT) $(COMPARISON))
-include $(TESTS:=.d)

endif
