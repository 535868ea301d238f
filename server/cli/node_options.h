// What makes `serve` a node of a cluster: its options, and the addresses that it advertises.
#pragma once
#include "server/cli/listeners.h"
#include "server/journal/cluster.h"

typedef struct {
    const char *url, *advertise, *advertise_http;
    uint32_t lease_seconds;
} tum_cluster_flags;

#define TUM_DEFAULT_CLUSTER_FLAGS                                                                                      \
    { .lease_seconds = 5 }

// clang-format off
#define TUM_CLUSTER_OPTIONS(flags)                                                                                     \
    {"cluster", "URL", "Joins the cluster in this PostgreSQL database, in place of --data.", .text = &(flags)->url,    \
     .is_secret = true},                                                                                               \
    {"advertise", "HOST:PORT", "The node's name, and how clients reach its --listen. By default, that address.",       \
     .text = &(flags)->advertise},                                                                                     \
    {"advertise-http", "URL", "How clients reach its --http. By default, that address.",                               \
     .text = &(flags)->advertise_http},                                                                                \
    {"lease-seconds", "N", "Time without word from a node after which the others take its worlds.",                    \
     .number = &(flags)->lease_seconds, .min = 1, .max = 3600}
// clang-format on

// After tum_listeners_check. After a mistake, it prints and ends the process.
void tum_check_cluster_flags(const tum_cluster_flags *flags, const tum_listeners *listeners, bool has_data_dir);
// Once the listeners have their ports.
tum_node_address tum_advertised_address(const tum_cluster_flags *flags, const tum_listeners *listeners);
