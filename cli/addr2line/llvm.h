/* The answers of llvm-symbolizer, in its three styles. */
#pragma once

#include "addr2line/session.h"

enum llvm_command {
	COMMAND_CODE,
	COMMAND_DATA,
	COMMAND_FRAME, /* a function's local variables */
};

enum llvm_style {
	STYLE_LLVM,
	STYLE_GNU,
	STYLE_JSON,
};

struct llvm_format {
	enum llvm_style style;
	bool addresses;
	bool functions;
	bool pretty;
	bool basenames;
	bool verbose;
	bool in_array; /* JSON answers to operands make one array */
	size_t printed;
};

struct llvm_answer {
	struct symv_result result;
	bool is_approximate; /* its innermost line is that of an earlier address */
	/* For FRAME, the locals. For DATA, the variable if its declaration is known. */
	ARRAY(struct symv_variable) variables;
	struct arena arena;
	bool lacks_memory;
};

void llvm_answer_release(struct llvm_answer *answer);
/* Adds the variables that the request asks for. */
must_check struct symv_error *llvm_find_variables(const struct request *request, struct llvm_answer *answer);
/* Gives code of line zero the last line before it in its function. `batch` is not the one that holds the result. */
must_check struct symv_error *llvm_skip_line_zero(struct symv_batch *batch, const struct request *request,
						  struct llvm_answer *answer);

void llvm_print(struct llvm_format *format, const struct request *request, const struct llvm_answer *answer,
		struct buffer *out);
