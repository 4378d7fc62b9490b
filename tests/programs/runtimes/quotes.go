// An HTTP server that holds a mutex across a call to its upstream, beside goroutines that wait in
// other ways. It prints its address, and has Go's own goroutine profile under /debug/pprof/.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	_ "net/http/pprof"
	"strconv"
	"sync"
	"time"
)

var (
	rates, ledger, debit, credit sync.Mutex
	never                        = make(chan int)
)

//go:noinline
func fetchRates(client *http.Client, url string) {
	if response, err := client.Get(url); err == nil {
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
}

//go:noinline
func computeRates() {
	for began := time.Now(); time.Since(began) < 200*time.Millisecond; {
	}
}

//go:noinline
func quote(url string) {
	rates.Lock()
	if url == "" {
		computeRates()
	} else {
		fetchRates(http.DefaultClient, url)
	}
	rates.Unlock()
}

// The holder of this one is elsewhere, and another goroutine is in this function before the lock.
//
//go:noinline
func post(early bool) {
	if early {
		<-never
	}
	ledger.Lock()
	ledger.Unlock()
}

// One that watches is further on in this function than the lock, which it never takes.
//
//go:noinline
func route(posts bool) {
	if posts {
		ledger.Lock()
		ledger.Unlock()
		return
	}
	<-never
}

// Two that go opposite ways are deadlocked, and each is past the first lock.
//
//go:noinline
func transfer(from, to *sync.Mutex) {
	from.Lock()
	time.Sleep(time.Second)
	to.Lock()
}

//go:noinline
func audit() {
	ledger.Lock()
	<-never
}

//go:noinline
func idle() { <-never }

//go:noinline
func doze() { time.Sleep(time.Hour) }

//go:noinline
func ask(address string, speaks bool) {
	connection, err := net.Dial("tcp", address)
	if err != nil {
		panic(err)
	}
	if speaks {
		connection.Write([]byte("?\n"))
	}
	connection.Read(make([]byte, 1))
}

//go:noinline
func query(address string) { ask(address, true) }

//go:noinline
func subscribe(address string) { ask(address, false) }

// Each of a pair is parked in only one of these functions, and wakes all the time.
//
//go:noinline
func ping(out, in chan int) {
	for {
		out <- 1
		<-in
	}
}

//go:noinline
func pong(in, out chan int) {
	for {
		relay(in, out, 3)
	}
}

//go:noinline
func relay(in, out chan int, depth int) {
	if depth > 0 {
		relay(in, out, depth-1)
	} else {
		out <- <-in
	}
}

// Calls a server of its own over TLS, which never answers.
func callSecurely(withHTTP2 bool, answer io.Writer) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { idle() }))
	server.EnableHTTP2 = withHTTP2
	server.StartTLS()
	fmt.Fprint(answer, server.Listener.Addr())
	go fetchRates(server.Client(), server.URL)
}

// Starts `count` goroutines that do `what`.
func start(_ http.ResponseWriter, request *http.Request) {
	count, _ := strconv.Atoi(request.FormValue("count"))
	address := request.FormValue("address")
	work := map[string]func(){
		"idle":      idle,
		"doze":      doze,
		"audit":     audit,
		"post":      func() { post(false) },
		"early":     func() { post(true) },
		"route":     func() { route(true) },
		"watch":     func() { route(false) },
		"pay":       func() { transfer(&debit, &credit) },
		"refund":    func() { transfer(&credit, &debit) },
		"query":     func() { query(address) },
		"subscribe": func() { subscribe(address) },
		"rally": func() {
			there, back := make(chan int), make(chan int)
			go pong(there, back)
			ping(there, back)
		},
	}[request.FormValue("what")]
	for i := 0; i < count; i++ {
		go work()
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	http.HandleFunc("/quote", func(_ http.ResponseWriter, r *http.Request) { quote(r.FormValue("from")) })
	http.HandleFunc("/slow", func(http.ResponseWriter, *http.Request) { time.Sleep(200 * time.Millisecond) })
	http.HandleFunc("/start", start)
	http.HandleFunc("/secure", func(w http.ResponseWriter, r *http.Request) { callSecurely(r.FormValue("http") == "2", w) })
	fmt.Println(listener.Addr())
	panic(http.Serve(listener, nil))
}
