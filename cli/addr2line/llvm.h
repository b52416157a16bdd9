/* The answers of llvm-symbolizer, in its three styles. */
#pragma once

#include "addr2line/session.h"

enum llvm_command {
	COMMAND_CODE,
	COMMAND_DATA,
	COMMAND_FRAME, /* a function's local variables, of which none are ever listed */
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

void llvm_print(struct llvm_format *format, const struct request *request, const struct symv_result *result,
		struct buffer *out);
