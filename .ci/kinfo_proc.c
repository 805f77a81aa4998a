/* What `Record` in rust/system/src/macos/machine.rs takes for granted. It only has to compile. */
#include <stddef.h>
#include <sys/sysctl.h>

#define AT(field, offset) _Static_assert(offsetof(struct kinfo_proc, field) == offset, #field)

_Static_assert(sizeof(struct kinfo_proc) == 648 && P_WEXIT == 0x2000, "size and flag");
AT(kp_proc.p_starttime, 0);
AT(kp_proc.p_flag, 32);
AT(kp_proc.p_stat, 36);
AT(kp_proc.p_pid, 40);
AT(kp_eproc.e_ppid, 560);
AT(kp_eproc.e_pgid, 564);
