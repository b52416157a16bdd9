/*
 * The table from a file to its build ID that BPF programs read. symvault.bpf.h declares most of its functions.
 *
 * table_loader.h loads the programs of table.bpf.c, which keep the table in step with the files. Stack maps, as tools
 * print them, are read apart from the table.
 */
#pragma once

#include "base/hash.h"
#include "base/scope.h"
#include "symvault.bpf.h"

DEFINE_SCOPED(struct symv_file_table, symv_file_table_destroy)
#define auto_bpf_table scoped(symv_file_table_destroy_scoped)

/* Unknown if there is neither a build ID nor a digest. */
struct symv_file_id file_id_of(struct span build_id, const struct digest *content_digest);
