#include "server/net/peers.h"

#include <endian.h>
#include <netinet/in.h>
#include <string.h>

// IPv4 peers, and the /64 whose number is 0, are given keys that no other /64 can have: multicast prefixes.
#define IPV4_PEERS UINT64_C(0xff04000000000000)
#define LOWEST_IPV6_PEER UINT64_C(0xff06000000000000)

const char *const tum_exemption_names[] = {"private", "loopback", "none", NULL};

static bool is_exempt(const tum_peers *peers, bool is_loopback, bool is_private) {
    return (is_loopback && peers->exemption != TUM_EXEMPT_NONE) ||
           (is_private && peers->exemption == TUM_EXEMPT_PRIVATE);
}

// The subnet is first.second.0.0/bits.
static bool is_in_subnet(uint32_t address, uint32_t first, uint32_t second, uint32_t bits) {
    return (address ^ (first << 24 | second << 16)) >> (32 - bits) == 0;
}

static tum_peer ipv4_peer(const tum_peers *peers, const void *bytes) {
    uint32_t address;
    memcpy(&address, bytes, sizeof address);
    address = be32toh(address);

    // RFC 1918, carrier-grade NAT, and link-local.
    bool is_private = is_in_subnet(address, 10, 0, 8) || is_in_subnet(address, 172, 16, 12) ||
                      is_in_subnet(address, 192, 168, 16) || is_in_subnet(address, 100, 64, 10) ||
                      is_in_subnet(address, 169, 254, 16);
    return is_exempt(peers, is_in_subnet(address, 127, 0, 8), is_private) ? 0 : IPV4_PEERS | address;
}

tum_peer tum_peer_at(const tum_peers *peers, const struct sockaddr_storage *address) {
    if (address->ss_family == AF_INET) return ipv4_peer(peers, &((const struct sockaddr_in *)address)->sin_addr);
    if (address->ss_family != AF_INET6) return 0;

    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    if (IN6_IS_ADDR_V4MAPPED(ipv6)) return ipv4_peer(peers, ipv6->s6_addr + 12);
    bool is_unique_local = (ipv6->s6_addr[0] & 0xfe) == 0xfc;
    if (is_exempt(peers, IN6_IS_ADDR_LOOPBACK(ipv6), is_unique_local || IN6_IS_ADDR_LINKLOCAL(ipv6))) return 0;

    uint64_t prefix;
    memcpy(&prefix, ipv6->s6_addr, sizeof prefix);
    return prefix ? be64toh(prefix) : LOWEST_IPV6_PEER;
}

static uint32_t count_of(const tum_peers *peers, tum_peer peer) {
    uint32_t count = tum_table_find(&peers->counts, peer);
    return count == TUM_NONE ? 0 : count;
}

static void replace_count(tum_peers *peers, tum_peer peer, uint32_t from, uint32_t to) {
    if (from) tum_table_remove(&peers->counts, peer, from);
    if (to) tum_table_add(&peers->counts, peer, to);
}

bool tum_peers_admit(tum_peers *peers, tum_peer peer, uint32_t max_connections) {
    if (!peer) return true;
    uint32_t count = count_of(peers, peer);
    if (count >= max_connections) return false;
    replace_count(peers, peer, count, count + 1);
    return true;
}

void tum_peers_release(tum_peers *peers, tum_peer peer) {
    uint32_t count = count_of(peers, peer);
    if (count) replace_count(peers, peer, count, count - 1);
}

void tum_peers_free(tum_peers *peers) { tum_table_free(&peers->counts); }
