/* Where the index of one version of one file is kept: in its ID folder, under the name VERSION.index. */
#pragma once

#include "store/internal.h"

#define INDEX_SUFFIX ".index"

/* The ID folder for a file's index. A file without a build ID has one of its own. */
struct span index_id_folder_of(const struct store_file *file);
/* What the index holds to show which file it is for. A copy of the file has the same key. */
struct digest index_key_of(const struct store_file *file);

/* NULL if there is none. */
struct blob *index_file_load(struct store *store, const struct store_file *file);
must_check struct symv_error *index_file_save(struct store *store, const struct store_file *file,
					      const struct span *pieces, size_t count);
void index_file_remove(struct store *store, const struct store_file *file);
/* Makes the index of one file serve a copy of it too. False if it has none, or links are not possible. */
bool index_file_share(struct store *store, const struct store_file *from, const struct store_file *to);
