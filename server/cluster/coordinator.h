// A node's coordinator is the thread that keeps it in the cluster. Every node's does the same, and none leads: each
// statement checks the epoch or lease that it was based on, so of two that act at once, one changes nothing.
//
//   renewal         five times a lease, and at least each second
//   survey          twice a second: reads the nodes, removes the lapsed, places orphans, and sheds load
//   reconciliation  each second, and whenever something has changed: see reconcile.h
//   clients         likewise: copies the bans, and lists or kicks clients: see client_orders.h
#pragma once
#include "server/cluster/node.h"

// SQL that has a node, given by an expression for its id, do one of those soon.
#define TUM_NOTIFY_RECONCILE(node) "pg_notify('tumble_' || " node ", '')"
#define TUM_NOTIFY_SURVEY(node) "pg_notify('tumble_' || " node ", 'survey')"
#define TUM_NOTIFY_CLIENTS(node) "pg_notify('tumble_' || " node ", 'clients')"

typedef struct tum_coordinator tum_coordinator;

tum_coordinator *tum_coordinator_create(tum_node *node);
// Registers the node, and starts the thread.
bool tum_coordinator_start(tum_coordinator *coordinator, tum_fault *fault);
// It may never have started.
void tum_coordinator_stop(tum_coordinator *coordinator);
void tum_coordinator_destroy(tum_coordinator *coordinator);

// From any thread, with or without the node's lock.
void tum_request_reconciliation(tum_coordinator *coordinator);
// Has it look at the node's waiting requests, and at whether the node is leaving.
void tum_wake_coordinator(tum_coordinator *coordinator);
