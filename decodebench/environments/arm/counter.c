/* A QEMU plugin that counts guest instructions, apart from those of the program itself, which is Python.
 *
 * The guest asks for the count by reading a file at ASKING. The plugin then writes 8 bytes at the start of that
 * file: under qemu-user the two share their descriptors. backends/instructions.py is the other end.
 *
 * conda-forge's QEMU has no header and a machine may have none for its C library, so all is declared here.
 */
typedef unsigned long u64;
typedef struct { void *scoreboard; u64 offset; } per_cpu_u64;

long pwrite(int file, const void *bytes, u64 size, long offset);
u64 qemu_plugin_start_code(void);
u64 qemu_plugin_end_code(void);
u64 qemu_plugin_tb_vaddr(const void *block);
u64 qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_scoreboard_new(u64 size);
u64 qemu_plugin_u64_sum(per_cpu_u64 entry);
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(void *block, int operation, per_cpu_u64 entry, u64 amount);
void qemu_plugin_register_vcpu_tb_trans_cb(u64 plugin, void (*callback)(u64, void *));
void qemu_plugin_register_vcpu_syscall_cb(
    u64 plugin, void (*callback)(u64, unsigned, long, u64, u64, u64, u64, u64, u64, u64, u64));

enum { INLINE_ADD = 0, AARCH64_PREAD = 67 };
static const u64 ASKING = 0x636F756E74696E67; /* far beyond the end of any real file */

int qemu_plugin_version = 4;
static per_cpu_u64 executed;

static void on_translation(u64 plugin, void *block) {
    u64 address = qemu_plugin_tb_vaddr(block);
    if (address < qemu_plugin_start_code() || address >= qemu_plugin_end_code())
        qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, INLINE_ADD, executed, qemu_plugin_tb_n_insns(block));
}

static void on_system_call(
    u64 plugin, unsigned cpu, long number, u64 file, u64 a2, u64 a3, u64 offset, u64 a5, u64 a6, u64 a7, u64 a8) {
    if (number == AARCH64_PREAD && offset == ASKING) {
        u64 count = qemu_plugin_u64_sum(executed);
        pwrite(file, &count, sizeof count, 0);
    }
}

int qemu_plugin_install(u64 plugin, const void *about, int argc, char **argv) {
    executed.scoreboard = qemu_plugin_scoreboard_new(sizeof(u64));
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(plugin, on_system_call);
    return 0;
}
