// A congestion control in BPF that no connection uses. Registering it makes the kernel generate
// code.

#define IN(name) __attribute__((section(name), used))

struct tcp_congestion_ops {
  unsigned (*ssthresh)(void *);
  unsigned (*undo_cwnd)(void *);
  unsigned (*cong_avoid)(void *);
  char name[16];
};

IN("struct_ops/idle_limit") unsigned idle_limit(void *context) { return 2; }
IN("struct_ops/idle_undo") unsigned idle_undo(void *context) { return 2; }
IN("struct_ops/idle_avoid") unsigned idle_avoid(void *context) { return 0; }

IN(".struct_ops") struct tcp_congestion_ops idle = {idle_limit, idle_undo, idle_avoid, "rimm_idle"};
// The kernel admits this kind of program only under such a licence.
IN("license") char licence[] = "Dual BSD/GPL";
