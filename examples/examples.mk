# `make examples` builds examples/embedding into $(BUILD)/examples.
EXAMPLES := $(addprefix $(BUILD)/examples/,minimal event_loop by_hand custom_executor custom_op \
	linear_regression worker)
EXAMPLE_SERVER := $(BUILD)/examples/server
EXAMPLE_OBJECTS := $(call objects,$(call sources,examples/embedding))
embedding = $(call objects,$(addprefix examples/embedding/,$(1)))

# They see the public headers alone.
$(EXAMPLE_OBJECTS): SHEAF_CPPFLAGS := -Iinclude -D_GNU_SOURCE

$(EXAMPLES): $(BUILD)/examples/%: $(call embedding,%.c example.c) $(ARCHIVES)
	$(link)

$(EXAMPLE_SERVER): $(call objects,$(call sources,examples/embedding/server)) \
		$(call embedding,example.c) $(ARCHIVES) | $(PLUGINS)
	$(link_host) -Wl,-rpath,'$$ORIGIN/..' -lhttp_parser

.PHONY: examples
examples: $(EXAMPLES) $(EXAMPLE_SERVER)
test: examples

-include $(EXAMPLE_OBJECTS:.o=.d)
