/* The HTML page, which the build joins from the files in page/. The profile goes between the two halves, as JSON. */
#pragma once

extern const char page_before_data[];
extern const char page_after_data[];
