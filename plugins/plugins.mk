# The plug-ins, which are built beside the command. They see the public headers alone, and get
# Sheaf's functions from the program that loads them.
PLUGIN_NAMES := sqlite postgres
PLUGINS := $(PLUGIN_NAMES:%=$(BUILD)/libsheaf-%-plugin.so)
PLUGIN_OBJECTS := $(call objects,$(call sources,plugins))

$(PLUGIN_OBJECTS): SHEAF_CPPFLAGS := -Iinclude -D_GNU_SOURCE \
	-isystem $(shell pkg-config --variable=includedir libpq)
$(PLUGIN_OBJECTS): SHEAF_CFLAGS += -fvisibility=hidden -ftls-model=global-dynamic

$(PLUGINS): $(BUILD)/libsheaf-%-plugin.so: $(call objects,plugins/%.c $(wildcard plugins/sql_*.c))
	$(brief) $(CC) $(SHEAF_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^ $(PLUGIN_LIBS) -ljansson -lm

$(BUILD)/libsheaf-sqlite-plugin.so: PLUGIN_LIBS := -lsqlite3
$(BUILD)/libsheaf-postgres-plugin.so: PLUGIN_LIBS := -lpq -luv
$(BUILD)/libsheaf-postgres-plugin.so: $(call objects,plugins/event_thread.c plugins/postgres_pool.c)

$(BUILD)/tests/plugins/test_loading: link = $(link_host)

all test install deb: $(PLUGINS)

-include $(PLUGIN_OBJECTS:.o=.d)
