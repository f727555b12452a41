saga: ../choreography/flight.yaml

given:
  agency: {stdout: "http://agency"}

cases:
  - name: the booking is announced, even if the broker is down at first
    given:
      seat: {json: {id: F1}}
      announce: [never sent, lost reply, ok]
    expect:
      status: completed
      sent:
        announce: {event: FlightReserved, data: {city: Lisbon, api: "http://agency"}}
      outputs: {flight: F1}

  - name: with no seat, the trip is called off
    given: {seat: refused}
    expect:
      status: compensated
      calls: [agency, seat, announce_failure]
      sent:
        announce_failure: {event: TripBookingCancelled}
