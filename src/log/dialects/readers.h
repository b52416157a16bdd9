/* The functions of each dialect, for the table. */
#pragma once

#include "log/dialects/dialects.h"
#include "log/dialects/scan.h"

/* For lines that can hold several frames. It moves past the one that it finds. */
typedef bool frame_finder(struct span *line, struct log_frame *ret);
/* For frames that take a whole line. */
typedef bool frame_reader(struct span line, struct log_frame *ret);
/* `ret` is zeroed, and stays so if the line tells nothing. */
typedef bool facts_reader(struct span line, struct log_facts *ret);

frame_finder glibc_next_frame, kernel_next_address, kernel_next_frame, sanitizer_next_frame;
frame_reader android_read_frame, jvm_read_frame, llvm_read_frame, llvm_read_plain_frame, systemd_read_frame;
frame_reader kernel_read_bare_pc, segfault_read_frame, tracer_read_frame;
facts_reader jvm_read_facts, kernel_read_facts, sanitizer_read_facts, systemd_read_facts;

/* Makes the frame exact if the text before it says that it is a PC, and notes the machine that says it so. */
void kernel_read_pc_label(struct span before, struct log_frame *frame);
