// Runs two methods in turn, and logs when.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;

static class Turns {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Turn100(long value) {
        for (int i = 0; i < 2000; i++)
            value = value * 6364136223846793005L + (value >> 7);
        return value;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Turn101(long value) {
        for (int i = 0; i < 2000; i++)
            value = value * 2862933555777941757L + (value >> 9);
        return value;
    }

    static void Main() {
        foreach (var work in new Func<long, long>[] { Turn100, Turn101 }) {
            long from = Stopwatch.GetTimestamp(), value = 1;
            for (int i = 0; i < 60000; i++)
                value = work(value);
            Console.WriteLine($"{work.Method.Name} {from} {Stopwatch.GetTimestamp()}");
        }
    }
}
