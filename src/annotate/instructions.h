/* A subject's instructions: decoded, named, and with the names of what they call or jump to. */
#pragma once

#include "annotate/subject.h"

/* Sets the annotation's instructions, origin and remark, and links their shares. Their lines are left to lines.h. */
must_check struct symv_error *instructions_list(struct annotator *annotator, const struct subject *subject,
						struct annotation *annotation);
