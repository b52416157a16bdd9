/* Preloaded into debuginfod, which has no option to listen on the loopback address alone. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, const struct sockaddr *address, socklen_t size)
{
	if (address->sa_family == AF_INET) {
		struct sockaddr_in local = *(const struct sockaddr_in *)address;
		local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		return syscall(SYS_bind, fd, &local, sizeof(local));
	}
	if (address->sa_family == AF_INET6) {
		struct sockaddr_in6 local = *(const struct sockaddr_in6 *)address;
		inet_pton(AF_INET6, "::ffff:127.0.0.1", &local.sin6_addr);
		return syscall(SYS_bind, fd, &local, sizeof(local));
	}
	return syscall(SYS_bind, fd, address, size);
}
