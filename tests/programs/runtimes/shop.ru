# A shop for puma. At /stock, its threads queue for a lock whose holder sleeps.
require "erb"
require "json"

class Shop
  PAGE = ERB.new("<% items.each do |item| %><li><%= item['name'] %>: <%= item['price'] %><% end %>")
  PAGE.def_method(self, "render(items)", "page.erb")
  CATALOGUE = JSON.generate(Array.new(300) { |n| { name: "item #{n}", price: n * 7919 % 1000 } })
  STOCK = Mutex.new

  def call(request)
    reserve if request["PATH_INFO"] == "/stock"
    [200, { "content-type" => "text/html" }, [render(rank(JSON.parse(CATALOGUE)))]]
  end

  def rank(items) = items.sort { |one, other| one["price"] <=> other["price"] }
  def reserve = STOCK.synchronize { count_stock }
  def count_stock = sleep(0.1)
end

run Shop.new
