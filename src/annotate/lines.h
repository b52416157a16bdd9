/* A subject's source lines, file by file. */
#pragma once

#include "annotate/subject.h"

/* Sets the annotation's files, and the lines of the instructions that it has, and links their shares. */
must_check struct symv_error *lines_list(struct annotator *annotator, const struct subject *subject,
					 struct annotation *annotation);
