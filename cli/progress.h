/* The line on a terminal that says what a long command is doing. cli_progress() feeds it. */
#pragma once

/* Prints a message on a line of its own, in place of that one. */
void progress_print_between(const char *message);
/* After a failure, which leaves tasks without their end. */
void progress_forget_tasks(void);
