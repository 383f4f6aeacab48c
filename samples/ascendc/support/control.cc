#include "control.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <stdexcept>

namespace {

constexpr timeval TIMEOUT = {60, 0};
constexpr useconds_t RETRY_US = 10000;

void Require(bool holds, const std::string &what)
{
    if (!holds) {
        throw std::runtime_error(what + ": " + std::strerror(errno));
    }
}

// An accepted socket inherits these options.
int Open(const addrinfo &address)
{
    const int opened = socket(address.ai_family, SOCK_STREAM, 0), on = 1;
    Require(opened >= 0, "cannot open a socket");
    setsockopt(opened, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(opened, SOL_SOCKET, SO_RCVTIMEO, &TIMEOUT, sizeof TIMEOUT);
    setsockopt(opened, SOL_SOCKET, SO_SNDTIMEO, &TIMEOUT, sizeof TIMEOUT);
    return opened;
}

void Send(int socket, size_t peer, const void *bytes, size_t size)
{
    Require(send(socket, bytes, size, MSG_NOSIGNAL) == ssize_t(size), "cannot reach rank " + std::to_string(peer));
}

void Receive(int socket, size_t peer, void *bytes, size_t size)
{
    errno = ECONNRESET;
    Require(recv(socket, bytes, size, MSG_WAITALL) == ssize_t(size), "no word from rank " + std::to_string(peer));
}

} // namespace

Endpoint::Endpoint(const std::string &text)
{
    const size_t start = std::strlen("tcp://"), colon = text.rfind(':');
    if (text.rfind("tcp://", 0) == 0 && colon > start) {
        const size_t brackets = text[start] == '[' && text[colon - 1] == ']';
        host = text.substr(start + brackets, colon - start - 2 * brackets);
        port = text.substr(colon + 1);
    }
    const bool isNumber = !port.empty() && port.size() <= 5 && port.find_first_not_of("0123456789") == port.npos;
    if (!isNumber || std::stoi(port) < 1 || std::stoi(port) > 65535) {
        throw std::invalid_argument("the endpoint must be tcp://host:port, with a port from 1 to 65535");
    }
}

Control::Control(const Endpoint &endpoint, uint32_t rank, uint32_t ranks)
    : ranks(ranks), sockets(rank == 0 ? ranks : 1, -1)
{
    addrinfo *address;
    if (const int status = getaddrinfo(endpoint.host.c_str(), endpoint.port.c_str(), nullptr, &address)) {
        throw std::runtime_error(endpoint.host + ": " + gai_strerror(status));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo *)> owner(address, freeaddrinfo);
    sockets[0] = Open(*address);
    if (rank != 0) {
        for (long tries = 1; connect(sockets[0], address->ai_addr, address->ai_addrlen) != 0; tries++) {
            Require(errno == ECONNREFUSED && tries * RETRY_US < TIMEOUT.tv_sec * 1000000, "cannot reach rank 0");
            close(sockets[0]);
            usleep(RETRY_US);
            sockets[0] = Open(*address);
        }
        Send(sockets[0], 0, &rank, sizeof rank);
        return;
    }
    const bool isBound = bind(sockets[0], address->ai_addr, address->ai_addrlen) == 0;
    Require(isBound && listen(sockets[0], ranks) == 0, "cannot listen on port " + endpoint.port);
    for (uint32_t joined = 1; joined < ranks; joined++) {
        uint32_t peer, missing = 1;
        while (sockets[missing] >= 0) {
            missing++;
        }
        const int accepted = accept(sockets[0], nullptr, nullptr);
        Require(accepted >= 0, "rank " + std::to_string(missing) + " has not joined");
        Receive(accepted, missing, &peer, sizeof peer);
        if (peer >= ranks || sockets[peer] >= 0) {
            throw std::runtime_error("rank " + std::to_string(peer) + " is not expected");
        }
        sockets[peer] = accepted;
    }
}

Control::~Control()
{
    for (const int socket : sockets) {
        close(socket);
    }
}

void Control::Exchange(char *all, size_t size)
{
    if (sockets.size() == 1) {
        Send(sockets[0], 0, all, size);
        return Receive(sockets[0], 0, all, ranks * size);
    }
    for (size_t peer = 1; peer < ranks; peer++) {
        Receive(sockets[peer], peer, all + peer * size, size);
    }
    for (size_t peer = 1; peer < ranks; peer++) {
        Send(sockets[peer], peer, all, ranks * size);
    }
}
