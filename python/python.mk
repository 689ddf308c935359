# The Python package, which is put together in $(BUILD)/python, and its wheel: see docs/python.md.
PYTHON ?= /usr/bin/python3
PACKAGE := $(BUILD)/python/sheaf
NATIVE := $(call objects,$(wildcard python/native/*.c))
MODULES := $(patsubst python/%,$(BUILD)/python/%,\
	$(wildcard python/sheaf/*.py python/sheaf/*.pyi) python/sheaf/py.typed)

$(NATIVE): SHEAF_CPPFLAGS += \
	-isystem $(shell "$(PYTHON)" -c 'import sysconfig; print(sysconfig.get_path("include"))')
$(NATIVE): SHEAF_CFLAGS += -fvisibility=hidden

# The loader looks for a library by its soname.
$(BUILD)/lib%.so.$(MAJOR): $(BUILD)/lib%.so.$(VERSION)
	$(brief) ln -sf $(<F) $@

$(PACKAGE)/_native.abi3.so: $(NATIVE) $(LIBRARIES:%=$(BUILD)/lib%.so.$(MAJOR))
	@mkdir -p $(@D)
	$(brief) $(CC) $(SHEAF_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^ \
		-Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../..'

$(MODULES): $(BUILD)/python/%: python/%
	@mkdir -p $(@D)
	$(brief) cp $< $@

.PHONY: python wheel
python: $(PACKAGE)/_native.abi3.so $(MODULES) $(PLUGINS)

wheel: python $(BUILD)/sheaf
	"$(PYTHON)" -B packaging/wheel_backend.py $(BUILD)

# Like the shared libraries that it loads, the package has no sanitized build.
ifndef SANITIZE
PACKAGE_TESTS += $(filter tests/python/%,$(CHOSEN))
test: $(if $(filter tests/python/%,$(CHOSEN)),python)
endif

-include $(NATIVE:.o=.d)
