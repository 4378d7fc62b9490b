# Ruby with known answers. Each line on stdin is a job and a number of seconds; each gets one line.
require "json"
require "monitor"

$stdout.sync = true

def cpu_time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :microsecond)

# Returns the microseconds that it took.
def spin(seconds)
  start = cpu_time
  while cpu_time - start < seconds * 1e6
    count = 0
    count += 1 while count < 20_000 # the hot line
  end
  cpu_time - start
end

module Shop
  class Cart
    def total(seconds) = spin(seconds)
    def self.build(seconds) = spin(seconds)
  end

  module Tax
    def größe(seconds) = "a".match(/a/) && spin(seconds)
  end
  Cart.include(Tax)
end

def through_c(seconds)
  Mutex.new.synchronize { [seconds].sum { |turn| spin(turn) } }
end

def shares(seconds)
  spent = [0, 0, 0]
  while spent.sum < seconds * 1e6
    # Turns of one length could stay in step with the sampling timer.
    turn = rand(0.005..0.015)
    spent[0] += Shop::Cart.new.total(0.5 * turn)
    spent[1] += through_c(0.3 * turn)
    spent[2] += Shop::Cart.build(0.2 * turn)
  end
  spent
end

def names(seconds)
  Shop::Cart.new.größe(seconds / 5)
  Class.new { def nameless(seconds) = spin(seconds) }.new.nameless(seconds / 5)
  long(seconds / 5)
  Fiber.new { in_fiber(seconds / 5) }.resume
  [seconds / 5].each_entry.lazy.map { |turn| in_enumerator(turn) }.next
end

def in_fiber(seconds) = spin(seconds)
def in_enumerator(seconds) = spin(seconds)
def in_thread(seconds) = spin(seconds)
def in_child(seconds) = spin(seconds)

# Much of this is spent entering and leaving the interpreter.
def short_blocks(seconds)
  items = [1] * 1000
  start = cpu_time
  items.sum { |item| item } while cpu_time - start < seconds * 1e6
end

def workers(seconds)
  child = fork { in_child(seconds) }
  Array.new(2) { Thread.new { in_thread(seconds) } }.each(&:join)
  Process.wait(child)
end

# Threads that sleep and do next to nothing, each in a method of its own, beside one that spins.
def nap_here = loop { sleep(0.005) }
def nap_there = loop { sleep(0.005) }

def hog(seconds)
  nappers = %i[nap_here nap_there].map { |name| Thread.new { send(name) } }
  spin(seconds).tap { nappers.each(&:kill) }
end

def recurse(depth, seconds) = depth.zero? ? spin(seconds) : recurse(depth - 1, seconds)
def deep(seconds) = recurse(900, seconds)

# Its call is on line 402, so far into its code that the line table has another form.
eval(<<~RUBY, binding, "long.rb")
  def long(seconds)
    #{"seconds += 0\n" * 400} spin(seconds)
  end
RUBY

# Methods that take the memory of the ones before.
def remade(seconds)
  (10..19).map do |number|
    eval("def made_#{number}(seconds) = spin(seconds)", TOPLEVEL_BINDING, "file_#{number}.rb")
    spent = send("made_#{number}", seconds / 10)
    Object.remove_method("made_#{number}")
    GC.start
    spent
  end
end

# Spin while the main script's frame has a bad pointer to its environment, and then as long without.
# In Debian 12's Ruby, an exported variable points at the context, and a frame has eight words.
def damaged(seconds)
  require "fiddle"
  word = ->(address) { Fiddle::Pointer.new(address)[0, 8].unpack1("Q") }
  context = word.(Fiddle::Handle::DEFAULT["ruby_current_ec"])
  outermost = word.(context) + 8 * word.(context + 8) - 64
  slot = Fiddle::Pointer.new(outermost - 64 + 32)
  sound = slot[0, 8]
  slot[0, 8] = [0xdead0000].pack("Q")
  spin(seconds)
  slot[0, 8] = sound
  spin(seconds)
end

MUTEX = Mutex.new
MONITOR = Monitor.new
QUEUE = Queue.new

def take_mutex = MUTEX.synchronize {}
def take_monitor = MONITOR.synchronize {}
def await_work = QUEUE.pop
def await_signal = Mutex.new.then { |own| own.synchronize { ConditionVariable.new.wait(own) } }
def await_thread = $waiters[:await_work].join
def doze = sleep(3600)

# Its answer is the threads, once they all wait.
def waits(_)
  MUTEX.lock
  MONITOR.enter
  $waiters = {}
  %i[take_mutex take_monitor await_work await_signal await_thread doze].each do |name|
    $waiters[name] = Thread.new { send(name) }
  end
  Thread.pass until $waiters.values.all?(&:stop?)
  JSON.generate($waiters.transform_values(&:native_thread_id))
end

def let_go(_)
  MUTEX.unlock
  MONITOR.exit
  QUEUE << 1
  $waiters.values_at(:take_mutex, :take_monitor, :await_thread).each(&:join).size
end

puts "ready"
while (line = $stdin.gets)
  job, seconds = line.split
  puts Array(send(job, seconds.to_f)).join(" ")
end
