# Each NAME.proto of libsheaf-remote becomes C under $(GENERATED), and is included as NAME.pb-c.h.
GENERATED := $(BUILD)/generated
PROTOS := $(wildcard serialization/protobuf/*.proto transports/*.proto transports/*/*.proto)
PROTO_HEADERS := $(PROTOS:%.proto=$(GENERATED)/%.pb-c.h)
PROTO_OBJECTS := $(PROTO_HEADERS:.h=.o)

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: %.proto
	@mkdir -p $(GENERATED)
	protoc-c --proto_path=. --c_out=$(GENERATED) $<

$(PROTO_OBJECTS): %.o: %.c $(PROTO_HEADERS) Makefile
	$(compile)

PROTO_USERS := $(REMOTE) $(PROTO_OBJECTS) $(SUPPORT) $(TESTS:=.o)
$(PROTO_USERS): SHEAF_CPPFLAGS += -I$(GENERATED)
$(PROTO_USERS): | $(PROTO_HEADERS)
REMOTE += $(PROTO_OBJECTS)

.PHONY: generated
generated: $(PROTO_HEADERS)
