#include "server/cluster/tickets.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <stdio.h>

// Of an HMAC-SHA-256, in hexadecimal. The name follows it.
enum { SIGNATURE_BYTES = 16, SIGNATURE_DIGITS = 2 * SIGNATURE_BYTES };

bool tum_fetch_ticket_key(tum_database *database, tum_ticket_key *key, tum_fault *fault) {
    if (RAND_bytes(key->bytes, sizeof key->bytes) != 1) abort();
    PGresult *rows = tum_query(database, fault,
                               "INSERT INTO tumble_secrets AS old (name, secret) VALUES ('tickets', $1) "
                               "ON CONFLICT (name) DO UPDATE SET secret = old.secret RETURNING sha256(secret)",
                               tum_sql_bytes((tum_bytes){.data = key->bytes, .size = sizeof key->bytes}));
    if (rows) memcpy(key->bytes, tum_next_bytes(&(tum_sql_row){.rows = rows}).data, sizeof key->bytes);
    return tum_succeeded(rows);
}

tum_guest_ticket tum_make_ticket(const tum_ticket_key *key, const char *player) {
    uint8_t signature[EVP_MAX_MD_SIZE];
    tum_checked(
        HMAC(EVP_sha256(), key->bytes, sizeof key->bytes, (const uint8_t *)player, strlen(player), signature, NULL));

    tum_guest_ticket ticket;
    for (uint32_t i = 0; i < SIGNATURE_BYTES; i++) snprintf(ticket.text + 2 * i, 3, "%02x", signature[i]);
    snprintf(ticket.text + SIGNATURE_DIGITS, sizeof ticket.text - SIGNATURE_DIGITS, "%s", player);
    return ticket;
}

bool tum_read_ticket(const tum_ticket_key *key, tum_text ticket, tum_name *player) {
    if (ticket.size <= SIGNATURE_DIGITS || ticket.size - SIGNATURE_DIGITS > TUM_MAX_NAME_BYTES) return false;
    tum_name claimed;
    tum_name_copy(&claimed, (tum_text){.data = ticket.data + SIGNATURE_DIGITS, .size = ticket.size - SIGNATURE_DIGITS});
    if (CRYPTO_memcmp(tum_make_ticket(key, claimed.text).text, ticket.data, SIGNATURE_DIGITS) != 0) return false;
    *player = claimed;
    return true;
}
