// Which addresses count as one machine, and which are exempt. No socket is opened.
#include "server/net/peers.h"

#include "core/base/memory.h"
#include "server/net/address.h"
#include "tests/testing.h"

static tum_peer peer_of(tum_exemption exemption, const char *text) {
    struct sockaddr_storage address;
    assert_true(tum_parse_address(text, &address, &(tum_fault){0}));
    return tum_peer_at(&(tum_peers){.exemption = exemption}, &address);
}

static void expect_exempt(const char *text, bool as_private, bool as_loopback) {
    assert_int_equal(!peer_of(TUM_EXEMPT_PRIVATE, text), as_private);
    assert_int_equal(!peer_of(TUM_EXEMPT_LOOPBACK, text), as_loopback);
    assert_true(peer_of(TUM_EXEMPT_NONE, text));
}

static void exemption_ends_at_the_edges_of_each_range(void **state) {
    (void)state;
    const char *loopback[] = {"127.0.0.1:1", "127.255.255.255:1", "[::1]:1", "[::ffff:127.0.0.1]:1"};
    const char *private[] = {"10.0.0.0:1",         "10.255.255.255:1",  "172.16.0.0:1",     "172.31.255.255:1",
                             "192.168.0.0:1",      "192.168.255.255:1", "100.64.0.0:1",     "100.127.255.255:1",
                             "169.254.0.1:1",      "[fc00::1]:1",       "[fdff:ffff::1]:1", "[fe80::1]:1",
                             "[::ffff:10.1.2.3]:1"};
    const char *public[] = {"9.255.255.255:1", "11.0.0.0:1",       "172.15.255.255:1",    "172.32.0.0:1",
                            "192.169.0.0:1",   "100.63.255.255:1", "100.128.0.0:1",       "128.0.0.0:1",
                            "[2001:db8::1]:1", "[fe00::1]:1",      "[::ffff:192.0.2.1]:1"};
    for (size_t i = 0; i < TUM_COUNT_OF(loopback); i++) expect_exempt(loopback[i], true, true);
    for (size_t i = 0; i < TUM_COUNT_OF(private); i++) expect_exempt(private[i], true, false);
    for (size_t i = 0; i < TUM_COUNT_OF(public); i++) expect_exempt(public[i], false, false);
}

static bool are_one(const char *a, const char *b) { return peer_of(TUM_EXEMPT_NONE, a) == peer_of(TUM_EXEMPT_NONE, b); }

static void one_machine_is_an_ipv4_address_or_an_ipv6_network(void **state) {
    (void)state;
    assert_true(are_one("192.0.2.1:1", "192.0.2.1:2"));
    assert_true(are_one("192.0.2.1:1", "[::ffff:192.0.2.1]:1"));
    assert_true(are_one("[2001:db8:0:1::1]:1", "[2001:db8:0:1:ffff::2]:1"));
    assert_false(are_one("192.0.2.1:1", "192.0.2.2:1"));
    assert_false(are_one("[::ffff:192.0.2.1]:1", "[::ffff:192.0.2.2]:1"));
    assert_false(are_one("[2001:db8:0:1::1]:1", "[2001:db8:0:2::1]:1"));
}

static void each_peer_has_its_own_count_and_leaves_nothing_behind(void **state) {
    (void)state;
    enum { PEERS = 100, MOST = 3 };
    tum_peers peers = {0};
    for (uint32_t had = 0; had <= MOST; had++)
        for (tum_peer peer = 0; peer < PEERS; peer++)
            assert_int_equal(tum_peers_admit(&peers, peer, MOST), !peer || had < MOST);
    tum_peers_release(&peers, 7);
    assert_false(tum_peers_admit(&peers, 8, MOST));
    assert_true(tum_peers_admit(&peers, 7, MOST));
    for (uint32_t i = 0; i < MOST * PEERS; i++) tum_peers_release(&peers, i % PEERS);
    assert_int_equal(peers.counts.count, 0);
    tum_peers_free(&peers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exemption_ends_at_the_edges_of_each_range),
        cmocka_unit_test(one_machine_is_an_ipv4_address_or_an_ipv6_network),
        cmocka_unit_test(each_peer_has_its_own_count_and_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
