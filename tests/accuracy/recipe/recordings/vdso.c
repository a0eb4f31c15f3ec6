/* Writes this process's vDSO image to standard output. */
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

int main(void)
{
	ElfW(Ehdr) *e = (void *)getauxval(AT_SYSINFO_EHDR);
	return !e || write(1, e, e->e_shoff + e->e_shnum * e->e_shentsize) < 0;
}
