// The history of one world, as `replay` reads it from a data directory or from a cluster's database.
#pragma once
#include "server/cluster/history.h"
#include "server/storage/data_dir.h"

// Start from zero.
typedef struct {
    uint32_t count; // of its segments

    // In a directory.
    tum_file_path folder;
    tum_listing files;

    // In a cluster.
    tum_database_options options;
    tum_database database;
    tum_stored_segments rows;
} tum_stored_history;

// These choose the world of that name. With none, they choose "main", or else the only world. They return an exit
// status, after saying why if that is a failure. Close the history whatever it is.
int tum_open_history_in_directory(tum_stored_history *history, const char *directory, const char *world);
int tum_open_history_in_cluster(tum_stored_history *history, const char *url, const char *world);
void tum_close_history(tum_stored_history *history);

// Segment 0 is the oldest.
bool tum_read_history_label(tum_stored_history *history, uint32_t index, tum_segment_label *label, tum_fault *fault);
bool tum_read_history_segment(tum_stored_history *history, uint32_t index, tum_segment *segment, tum_fault *fault);
