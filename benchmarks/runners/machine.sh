echo "== machine"
echo "architecture : $(uname -m)"
cat /proc/cpuinfo
for name in scaling_governor scaling_cur_freq; do
    echo "$name : $(cat /sys/devices/system/cpu/cpu0/cpufreq/$name 2>/dev/null)"
done
