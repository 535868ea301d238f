// How many connections each player has, so that one token can't take them all. Safe from any thread.
#pragma once
#include "server/hosting/host.h"

// Takes a seat for the one and gives up the other's, or refuses and does neither. Admins and guests need none.
bool tum_change_seat(tum_host *host, const tum_sender *from, const tum_sender *to, tum_fault *fault);
void tum_leave_seat(tum_host *host, const tum_sender *sender);
