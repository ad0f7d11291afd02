# Usage: perl exec.pl FILE PROGRAM [ARGUMENT...]
# Runs a program, with its input taken from FILE.in and its output appended to FILE.out, and exits with its status.
# src/vm/exec.rs has the other end, and describes the frames. Every Debian has Perl, so this needs nothing installed.
use strict;

my ($file, @command) = @ARGV;
# Otherwise `pkill -f` with a word of its own command line would match this process.
$0 = 'nestkube-exec';
my ($FRAME, $WINDOW, $TICK, $SILENT_TICKS) = (65536, 1 << 20, 0.05, 6000);
my ($FALLOCATE, $PUNCH_HOLE, $F_SETFL, $O_NONBLOCK, $EAGAIN) = (285, 3, 4, 2048, 11);

open(my $from_host, '+<', "$file.in") or die "cannot open $file.in: $!\n";
open(my $to_host, '>>', "$file.out") or die "cannot open $file.out: $!\n";
unlink "$file.in", "$file.out";

pipe(my $its_input, my $input) && pipe(my $output, my $its_output) && pipe(my $errors, my $its_errors)
  or die "cannot make a pipe: $!\n";
defined(my $child = fork) or die "cannot fork: $!\n";
if (!$child) {
    setpgrp;
    open(STDIN, '<&', $its_input) && open(STDOUT, '>&', $its_output) && open(STDERR, '>&', $its_errors) or exit 126;
    exec { $command[0] } @command;
    print STDERR "cannot run $command[0]: $!\n";
    exit 127;
}
close $_ for $its_input, $its_output, $its_errors;
fcntl($input, $F_SETFL, $O_NONBLOCK);
$SIG{PIPE} = 'IGNORE';

my %open = (o => $output, e => $errors);
my ($unparsed, $pending, $input_ends, $status) = ('', '', 0, undef);
my ($sent, $acknowledged, $received, $silence) = (0, 0, 0, 0);

sub send_frame {
    my $frame = pack('a N/a*', @_);
    syswrite($to_host, $frame) == length $frame or die "cannot pass the output on: $!\n";
    $sent += length $frame;
}

sub hang_up {
    kill 'HUP', -$child;
    exit 129;
}

sub read_from_host {
    my $length = sysread($from_host, $unparsed, $WINDOW, length $unparsed) or return;
    ($received, $silence) = ($received + $length, 0);
    syscall($FALLOCATE, fileno $from_host, $PUNCH_HOLE, 0, $received + 0);
    while (length $unparsed >= 5 && length $unparsed >= 5 + unpack('x N', $unparsed)) {
        my ($kind, $payload) = unpack('a N/a', substr($unparsed, 0, 5 + unpack('x N', $unparsed), ''));
        $pending .= $payload if $kind eq 'i';
        $input_ends = 1 if $kind eq 'z';
        hang_up() if $kind eq 'h';
        next if $kind ne 'a';
        $acknowledged = $payload + 0;
        syscall($FALLOCATE, fileno $to_host, $PUNCH_HOLE, 0, $acknowledged);
    }
}

# Input that the program no longer reads is dropped, and earns no credit.
sub feed_program {
    if ($input && length $pending) {
        my $length = syswrite($input, $pending);
        send_frame('c', length substr($pending, 0, $length, '')) if $length;
        undef $input if !defined $length && $! != $EAGAIN;
    }
    $pending = '' if !$input;
    undef $input if $input_ends && !length $pending;
}

send_frame('c', $WINDOW);
while (%open || !defined $status) {
    read_from_host();
    feed_program();
    my ($readable, $writable) = ('', '');
    vec($readable, fileno $_, 1) = 1 for $sent - $acknowledged < $WINDOW ? values %open : ();
    vec($writable, fileno $input, 1) = 1 if $input && length $pending;
    # Ticks are counted instead of seconds, since the clock jumps after a pause.
    if (select($readable, $writable, undef, %open ? $TICK : $TICK / 5) <= 0) {
        hang_up() if ($silence += %open ? 1 : 0.2) > $SILENT_TICKS;
        $readable = '';
    }
    for my $kind (grep { vec($readable, fileno $open{$_}, 1) } sort keys %open) {
        my $bytes;
        sysread($open{$kind}, $bytes, $FRAME) ? send_frame($kind, $bytes) : delete $open{$kind};
    }
    $status = $? if !%open && waitpid($child, 1) == $child;
}
exit($status & 127 ? 128 + ($status & 127) : $status >> 8);
