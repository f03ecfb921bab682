/* For Arm's @BOARD@, as QEMU has it. */
MEMORY {
    BOOT (rx) : ORIGIN = 0, LENGTH = 4K
    FLASH (rx) : ORIGIN = @FLASH@, LENGTH = 4092K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}

ENTRY(_start)

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > BOOT
    .text : { *(.text*) *(.rodata*) } > FLASH
    /* The stack comes first, so that an overflow faults. */
    .stack (NOLOAD) : { . += 12K; stack_top = .; } > RAM
    .data : ALIGN(4) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    data_in_flash = LOADADDR(.data);
    .bss (NOLOAD) : { *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > RAM
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
