/* What the readers of the forms of stacks share. */
#pragma once

#include "base/containers/map.h"
#include "base/io/buffer.h"
#include "bpf/stacks/json_scan.h"
#include "bpf/stacks/stack_map.h"

/* A record's stack that is given by its key in a stack map, which may come later in the file. */
struct stack_reference {
	struct symv_bpf_stack origin;
	uint64_t key;
	const uint8_t *where;
};

struct stack_parser {
	const char *name;
	struct span input;
	struct span key_fields; /* the caller's names for bpftrace's */
	struct bpf_stacks *result;
	ARRAY(struct bpf_stack_build_id) frames; /* of the stack that is being read */
	struct buffer key, value;                /* of the element that is being read */
	ARRAY(struct stack_reference) references;
	uint64_t record_count;
};

void stack_parser_note_damage(struct stack_parser *parser, const uint8_t *where, const char *what);
/* Makes a stack of the frames so far, if there are any. `origin` has its other fields. */
must_check struct symv_error *stack_parser_end_stack(struct stack_parser *parser, const struct symv_bpf_stack *origin);
/* One value of a map, with addresses or build IDs. What follows its first empty entry is from an earlier stack. */
must_check struct symv_error *stack_parser_add_value(struct stack_parser *parser, struct span value, uint64_t id,
						     const uint8_t *where);

/* Takes the text as the stack's pid or time, if the name is one of theirs. Returns whether it is. */
bool stack_origin_set(struct symv_bpf_stack *origin, struct span name, struct span text);

/* An element of `bpftool map dump`, or any other object with stacks among its members. */
must_check struct symv_error *bpftool_read_object(struct stack_parser *parser, struct json_item object);
/* Moves one element, as `bpftool map dump` prints it without -j and without BTF, out of `rest`. */
must_check struct symv_error *bpftool_read_text(struct stack_parser *parser, struct span *rest);
/* Replaces the stacks of the stack map with those of the records that refer to them. */
must_check struct symv_error *bpftool_follow_references(struct stack_parser *parser);

/* One line of `bpftrace -f json`: its "type" and "data". */
must_check struct symv_error *bpftrace_read_message(struct stack_parser *parser, struct span type,
						    struct json_item data);
