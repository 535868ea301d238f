// The addresses by which a client can reach a cluster, and the rule for which of them it may use.
#pragma once
#include <tumble/client.h>

enum { TUM_ADDRESS_SIZE = 300, TUM_MAX_NODES = 16 };

typedef struct {
    char text[TUM_ADDRESS_SIZE];
} tum_address;

typedef struct {
    tum_address first; // as the user gave it
    tum_address *others;
    uint32_t other_count;
    uint32_t turn; // counts the addresses that have been tried
} tum_nodes;

// False if `first` is plain and on loopback, so that nothing secret was to leave this machine, and `address` is not.
bool tum_may_carry_token(const char *first, const char *address);
// Makes an address to dial from one that a node gave. It keeps the scheme of `first`, so TLS never becomes plain. And a
// token that was only to be sent in the clear over loopback is not sent in the clear anywhere else.
bool tum_node_address(const char *first, bool has_token, const char *advertised, tum_address *out,
                      tum_client_error *error);

// Replaces the other addresses by those of the `nodes` of a `hello` that may be used.
void tum_nodes_learn(tum_nodes *nodes, bool has_token, const tum_data *listed);
// Gives each address in turn, the first included, since that may be a load balancer that outlives all the rest.
const tum_address *tum_nodes_next(tum_nodes *nodes);
