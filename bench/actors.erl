%% The work of bench/actors.c in Erlang. Prints the nanoseconds that one unit of it takes.
-module(actors).
-export([main/1]).

-define(RUNS, 9).
-define(HOPS, 500000).
-define(WORKERS, 1000).
-define(ROUNDS, 100).

main(["message"]) -> report("message", fun time_messages/0, ?HOPS);
main(["fan-out"]) -> report("fan-out", fun time_fan_out/0, ?ROUNDS * ?WORKERS).

report(Name, Run, Units) ->
    Best = lists:min([Run() || _ <- lists:seq(1, ?RUNS)]),
    io:format("~s ~.1f~n", [Name, Best / Units]),
    halt().

timed(Work, Processes) ->
    Began = erlang:monotonic_time(nanosecond),
    Work(),
    Elapsed = erlang:monotonic_time(nanosecond) - Began,
    [exit(Process, kill) || Process <- Processes],
    Elapsed.

player(Host) ->
    receive
        {_, 1} -> Host ! done;
        {Other, Left} -> Other ! {self(), Left - 1}
    end,
    player(Host).

time_messages() ->
    Host = self(),
    [First, Second] = Players = [spawn(fun() -> player(Host) end) || _ <- [1, 2]],
    timed(fun() -> First ! {Second, ?HOPS}, receive done -> ok end end, Players).

worker() ->
    receive {Leader, Number} -> Leader ! {answer, Number + 1} end,
    worker().

%% Answers are taken as they come, which spares Erlang the cost of putting them in order.
fan_out(_, 0) -> ok;
fan_out(Workers, Rounds) ->
    [Worker ! {self(), Rounds} || Worker <- Workers],
    _ = [receive {answer, Sum} -> Sum end || _ <- Workers],
    fan_out(Workers, Rounds - 1).

time_fan_out() ->
    Workers = [spawn(fun worker/0) || _ <- lists:seq(1, ?WORKERS)],
    timed(fun() -> fan_out(Workers, ?ROUNDS) end, Workers).
