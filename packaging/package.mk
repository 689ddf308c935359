# The shared libraries, installing, and packages: see docs/installing.md.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

VERSION := $(shell sed -n 's/^.define SHEAF_VERSION "\(.*\)"/\1/p' include/sheaf/base.h)
MAJOR := $(firstword $(subst ., ,$(VERSION)))
LIBRARIES := sheaf sheaf-learning sheaf-remote
SHARED := $(LIBRARIES:%=$(BUILD)/lib%.so.$(VERSION))
SCHEMAS := $(BUILD)/job.schema.json $(BUILD)/stack.schema.json
HEADERS := $(wildcard include/sheaf/*.h)

# One set of objects serves both kinds of library. Protected names bind as tightly as hidden ones,
# but leave it to packaging/exports which of them a library shows. The few bytes of thread-local
# state are reached without a call to the loader. A sanitized build is for tests, and is not shared.
ifndef SANITIZE
SHEAF_CFLAGS += -fvisibility=protected -fno-semantic-interposition -ftls-model=initial-exec
all test: $(SHARED) $(SCHEMAS)
PACKAGE_TESTS := $(filter tests/package/%,$(CHOSEN))
endif

link_shared = $(CC) $(SHEAF_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@ \
	-Wl,-soname,$(@F:.$(VERSION)=.$(MAJOR)),--version-script,$(filter %.map,$^) \
	-Wl,-Bsymbolic-functions,--no-undefined,--as-needed $(filter-out %.map,$^)

# A program's own run path does not serve the libraries that it loads.
FIND_CORE := -Wl,--enable-new-dtags,-rpath,'$$ORIGIN'

$(BUILD)/libsheaf.map: $(ARCHIVES)
$(BUILD)/libsheaf-learning.map: $(BUILD)/libsheaf-learning.a
$(BUILD)/libsheaf-remote.map: $(BUILD)/libsheaf-remote.a $(BUILD)/libsheaf-learning.a
$(LIBRARIES:%=$(BUILD)/lib%.map): packaging/exports
	packaging/exports $(VERSION) $(@:.map=.a) $(filter-out $(@:.map=.a) $<,$^) >$@

$(BUILD)/libsheaf.so.$(VERSION): $(CORE) $(BUILD)/libsheaf.map
	$(link_shared) $(FIND_CORE) $(CORE_LIBS)

$(BUILD)/libsheaf-learning.so.$(VERSION): $(LEARNING) $(BUILD)/libsheaf-learning.map \
		$(BUILD)/libsheaf-remote.so.$(VERSION) $(BUILD)/libsheaf.so.$(VERSION)
	$(link_shared) $(FIND_CORE) $(LEARNING_LIBS) $(CORE_LIBS)

$(BUILD)/libsheaf-remote.so.$(VERSION): $(REMOTE) $(BUILD)/libsheaf-remote.map \
		$(BUILD)/libsheaf.so.$(VERSION)
	$(link_shared) $(FIND_CORE) $(REMOTE_LIBS) $(CORE_LIBS)

SCHEMA_WRITER := $(call objects,$(call sources,packaging/schemas))
-include $(SCHEMA_WRITER:.o=.d)

$(BUILD)/write-schema: $(SCHEMA_WRITER) $(ARCHIVES)
	$(link)

$(SCHEMAS): $(BUILD)/%.schema.json: $(BUILD)/write-schema
	$(brief) $< $* >$@

bin := $(DESTDIR)$(PREFIX)/bin
lib := $(DESTDIR)$(LIBDIR)
headers := $(DESTDIR)$(PREFIX)/include/sheaf
manual := $(DESTDIR)$(PREFIX)/share/man/man1
schemas := $(DESTDIR)$(PREFIX)/share/sheaf
cmake := $(lib)/cmake/Sheaf
CMAKE_FILES := SheafConfig.cmake SheafConfigVersion.cmake

# $(call install_template,NAME,FOLDER)
install_template = sed -e 's|@VERSION@|$(VERSION)|' -e 's|@PREFIX@|$(PREFIX)|' \
	-e 's|@LIBDIR@|$(patsubst $(PREFIX)/%,$${prefix}/%,$(LIBDIR))|' \
	-e 's|@CORE_LIBS@|$(CORE_LIBS)|' -e 's|@LEARNING_LIBS@|$(LEARNING_LIBS)|' \
	-e 's|@REMOTE_LIBS@|$(REMOTE_LIBS)|' -e 's|@MAJOR@|$(MAJOR)|' \
	-e "s|@LIBDIR_TO_PREFIX@|$$(realpath -m --relative-to="$(lib)" "$(DESTDIR)$(PREFIX)")|" \
	packaging/$(1).in >"$(2)/$(1)" && chmod 644 "$(2)/$(1)"

.PHONY: install uninstall dist deb

install deb: $(SCHEMAS)

install: $(BUILD)/sheaf $(if $(WITH_MPI),$(BUILD)/sheaf-mpi) $(ARCHIVES) $(SHARED)
	umask 022 && mkdir -p "$(bin)" "$(lib)/pkgconfig" "$(cmake)" "$(headers)" "$(manual)" "$(schemas)"
	install -m 755 $(BUILD)/sheaf $(if $(WITH_MPI),$(BUILD)/sheaf-mpi) "$(bin)"
	install -m 644 $(SCHEMAS) "$(schemas)"
	install -m 644 $(HEADERS) "$(headers)"
	install -m 644 $(ARCHIVES) $(SHARED) $(PLUGINS) "$(lib)"
	set -e; for name in $(LIBRARIES); do \
		ln -sf lib$$name.so.$(VERSION) "$(lib)/lib$$name.so.$(MAJOR)"; \
		ln -sf lib$$name.so.$(MAJOR) "$(lib)/lib$$name.so"; \
		$(call install_template,$$name.pc,$(lib)/pkgconfig); \
	done
	set -e; for name in $(CMAKE_FILES); do $(call install_template,$$name,$(cmake)); done
	$(call install_template,sheaf.1,$(manual))

uninstall:
	$(RM) "$(bin)/sheaf" "$(bin)/sheaf-mpi" "$(manual)/sheaf.1" $(HEADERS:include/sheaf/%="$(headers)/%")
	$(RM) $(LIBRARIES:%="$(lib)/pkgconfig/%.pc") $(CMAKE_FILES:%="$(cmake)/%") \
		$(PLUGINS:$(BUILD)/%="$(lib)/%") \
		$(foreach end,a so so.$(MAJOR) so.$(VERSION),$(LIBRARIES:%="$(lib)/lib%.$(end)"))
	$(RM) $(SCHEMAS:$(BUILD)/%="$(schemas)/%")
	for folder in "$(schemas)" "$(headers)" "$(cmake)"; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; \
	done

dist:
	@mkdir -p $(BUILD)
	packaging/make-tarball sheaf-$(VERSION) $(BUILD)

deb: $(BUILD)/sheaf $(ARCHIVES) $(SHARED)
	$(RM) -r $(BUILD)/deb
	$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb/debian/sheaf PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture --query DEB_HOST_MULTIARCH)
	packaging/make-deb $(VERSION) $(BUILD)/deb $(BUILD)
